"""Seeded random baskets and ``rules`` sections, for the property tests."""

from tests.support import oracle

RULE_MEASURES = [*sorted([*oracle.compute_measures(4, 2, 2, 1), "fisher_p"]), "improvement"]
ITEMS = "abcdefg"
# Small logs often give exactly these values, so the thresholds meet ties.
ROUND_NUMBERS = ["0", "0.1", "0.2", "0.25", "0.5", "0.6", "0.75", "1"]


def generate_baskets(rng):
    """Return up to 30 baskets of ``ITEMS``, some of them repeated."""
    density = rng.choice([0.3, 0.6, 0.85])
    items = ITEMS[: rng.randint(2, len(ITEMS))]
    distinct_baskets = [[item for item in items if rng.random() < density] for _ in range(rng.randint(1, 10))]
    return [basket for basket in distinct_baskets for _ in range(rng.randint(1, 3))]


def generate_rules_settings(rng):
    """Return a ``rules`` section with a random subset of the filters."""

    def sample_settings(generators, probability):
        return {key: generate() for key, generate in generators.items() if rng.random() < probability}

    def generate_constraint():
        generators = {
            "any_of": lambda: rng.sample(ITEMS, 2),
            "only": lambda: rng.sample(ITEMS, 5),
            "none_of": lambda: rng.sample(ITEMS, 1),
        }
        return sample_settings(generators, 0.4)

    def generate_minimum():
        measure = rng.choice([*RULE_MEASURES, "improvement"])
        return {measure: rng.choice([*ROUND_NUMBERS, "-0.25", "2"])}

    def generate_significance():
        unadjusted = {"alpha": rng.choice(ROUND_NUMBERS[1:]), "adjust": "none"}
        return rng.choice([unadjusted, {"alpha": "1", "adjust": "bonferroni"}])

    def generate_top():
        return {
            "by": rng.choice(RULE_MEASURES),
            "k": rng.choice([1, 2, 7]),
            "per": rng.choice([None, "antecedent", "consequent"]),
        }

    filter_generators = {
        "max_consequent_length": lambda: rng.randint(1, 3),
        "antecedent": generate_constraint,
        "consequent": generate_constraint,
        "min": generate_minimum,
        "measures": lambda: rng.sample(RULE_MEASURES, rng.choice([1, len(RULE_MEASURES)])),
        "drop_redundant": lambda: True,
        "significance": generate_significance,
    }
    settings = sample_settings(filter_generators, 0.25) | sample_settings({"top": generate_top}, 0.5)
    return {"min_confidence": rng.choice(["0", *ROUND_NUMBERS]), **settings}
