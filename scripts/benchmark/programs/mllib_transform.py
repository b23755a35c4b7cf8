"""Time MLlib's ``transform``, after the model is fitted and the rules and the baskets are cached.

Arguments: TRAINING_PATH MIN_COUNT MIN_CONFIDENCE QUERY_PATH TIMEOUT_SECONDS
"""

import json
import sys
import threading
import time

from py4j.protocol import Py4JJavaError

from scripts.benchmark.programs.mllib import create_session, fit_model, read_baskets

PARTITION_COUNT = 8


def main(
    training_path: str, min_count: str, min_confidence: str, query_path: str, timeout_seconds: str
) -> None:
    spark = create_session(PARTITION_COUNT)
    training_baskets = read_baskets(spark, training_path, "order_id", "sku").cache()
    query_baskets = read_baskets(spark, query_path, "order_id", "sku").cache()
    query_baskets.count()  # Fills the cache.
    model = fit_model(training_baskets, int(min_count), float(min_confidence), PARTITION_COUNT)
    rule_count = model.associationRules.cache().count()

    timeout = float(timeout_seconds)
    timed_out = False
    start_time = time.perf_counter()
    cancel_timer = threading.Timer(timeout, spark.sparkContext.cancelAllJobs)
    cancel_timer.start()
    try:
        model.transform(query_baskets).write.format("noop").mode("append").save()
    except Py4JJavaError:
        timed_out = time.perf_counter() - start_time >= timeout
        if not timed_out:
            raise
    finally:
        cancel_timer.cancel()
    seconds = time.perf_counter() - start_time
    print(json.dumps({"seconds": seconds, "timed_out": timed_out, "rules": rule_count}))


if __name__ == "__main__":
    main(*sys.argv[1:])
