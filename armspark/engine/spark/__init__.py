"""The engine on Spark's DataFrame API, for classic sessions and for Spark Connect."""

import warnings

# PySpark emits this warning whenever Arrow is used. It does not apply, because armspark passes Arrow record
# batches rather than pandas frames.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
