import pytest

from armspark.config.loading import load_config

MINIMAL_CONFIG = """\
input:
  path: logs/
  basket: order_id
  item: sku
itemsets:
  min_support: 0.01
rules:
  min_confidence: 0.5
output:
  path: out/
"""


@pytest.fixture
def config_path(tmp_path):
    """A file that holds ``MINIMAL_CONFIG``."""
    path = tmp_path / "conf.yaml"
    path.write_text(MINIMAL_CONFIG)
    return path


@pytest.fixture
def load_edited_config(config_path):
    """A function that loads ``MINIMAL_CONFIG``, with its first ``old_text`` replaced by ``new_text``."""

    def load_with_replacement(old_text, new_text, overrides=()):
        assert old_text in MINIMAL_CONFIG
        config_path.write_text(MINIMAL_CONFIG.replace(old_text, new_text, 1))
        return load_config(config_path, overrides)

    return load_with_replacement
