"""The stable codes of armspark's errors. docs/troubleshooting.md describes each one."""

from enum import StrEnum, auto


class ErrorCode(StrEnum):
    """Identifies the cause of an error. A code's value is its name, and does not change between releases."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    # Configuration and arguments
    CONFIG_UNREADABLE = auto()
    CONFIG_SYNTAX = auto()
    DUPLICATE_SETTING = auto()
    UNKNOWN_SETTING = auto()
    MISSING_SETTING = auto()
    INVALID_SETTING = auto()
    CONFLICTING_SETTINGS = auto()
    INVALID_OVERRIDE = auto()
    INVALID_ARGUMENT = auto()
    DATE_REQUIRED = auto()
    DATE_IN_FUTURE = auto()
    UNKNOWN_LEVEL = auto()
    RESERVED_COLUMN_NAME = auto()

    # Finding and opening the input
    PATH_NOT_FOUND = auto()
    TABLE_NOT_FOUND = auto()
    NO_INPUT_FILES = auto()
    EMPTY_INPUT = auto()
    UNKNOWN_FORMAT = auto()
    MIXED_FORMATS = auto()
    UNSUPPORTED_FORMAT = auto()
    DUPLICATE_FILE = auto()
    FILE_UNREADABLE = auto()
    INPUT_CHANGED = auto()
    MISSING_DEPENDENCY = auto()

    # Parsing the input
    INVALID_ENCODING = auto()
    MISSING_HEADER = auto()
    AMBIGUOUS_HEADER = auto()
    AMBIGUOUS_FIRST_COLUMN = auto()
    AMBIGUOUS_SEPARATOR = auto()
    FIELD_COUNT_MISMATCH = auto()
    UNCLOSED_QUOTE = auto()
    INVALID_JSON = auto()
    INVALID_ITEM_LIST = auto()

    # Columns and values
    COLUMN_NOT_FOUND = auto()
    DUPLICATE_COLUMN = auto()
    INVALID_COLUMN_TYPE = auto()
    INCONSISTENT_COLUMN_TYPE = auto()
    ITEM_COLUMN_NULL = auto()
    INVALID_ITEM = auto()
    INVALID_ONE_HOT_VALUE = auto()
    ID_PRECISION_LOST = auto()
    INVALID_DATE = auto()
    AMBIGUOUS_DATE = auto()
    VALUE_TOO_LARGE = auto()
    INVALID_SQL = auto()
    NONDETERMINISTIC_SQL = auto()
    SQL_EVALUATION_FAILED = auto()

    # Baskets and the catalogue
    NO_BASKETS = auto()
    EMPTY_WINDOW = auto()
    LAST_DAY_MISSING = auto()
    BASKET_KEY_REUSED = auto()
    CONFLICTING_CUSTOMERS = auto()
    CATALOGUE_CONFLICT = auto()
    CATALOGUE_MISMATCH = auto()
    CATALOGUE_REQUIRED = auto()

    # Limits and quality checks
    TOO_MANY_ITEMSETS = auto()
    TOO_MANY_RULES = auto()
    TREND_TOO_LARGE = auto()
    LAST_DAY_CHECK_FAILED = auto()
    RULES_CHECK_FAILED = auto()

    # Writing a run
    OUTPUT_UNWRITABLE = auto()
    OUTPUT_NOT_SHARED = auto()
    OUTPUT_PATH_CONFLICT = auto()
    OUTPUT_TABLE_CONFLICT = auto()
    CATALOG_REJECTED = auto()
    RUN_DELETED = auto()

    # Reading a run
    RUN_NOT_FOUND = auto()
    NO_PREVIOUS_RUN = auto()
    RUN_CORRUPT = auto()
    UNSUPPORTED_RUN_VERSION = auto()
    WRONG_RUN_TYPE = auto()
    RUN_TABLE_MISSING = auto()
    ALL_ITEMSETS_REQUIRED = auto()
    MEASURE_UNAVAILABLE = auto()
    SEGMENT_NOT_FOUND = auto()
    SEGMENT_REQUIRED = auto()
    RUN_SETTINGS_MISMATCH = auto()
    NO_TRIALS = auto()
    INVALID_MODEL = auto()
    RESULT_CLOSED = auto()

    # Engines, storage and the machine
    SPARK_REQUIRED = auto()
    SPARK_SETTING_REJECTED = auto()
    SPARK_START_FAILED = auto()
    SPARK_JVM_EXITED = auto()
    SPARK_FAILED = auto()
    CONNECT_TIMEOUT = auto()
    EXECUTOR_ENVIRONMENT_MISMATCH = auto()
    UNSUPPORTED_FILE_SYSTEM = auto()
    STORAGE_UNAVAILABLE = auto()
    DISK_FULL = auto()
    SYSTEM_ERROR = auto()
    INTERNAL_ERROR = auto()
