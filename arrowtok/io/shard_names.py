"""The names of output shards, which the listing of inputs has to recognize too."""

import re

from arrowtok.io.formats import FORMATS

PLAN_ID_DIGITS = 8
MAX_SORTED_TASKS = 99_999  # with more tasks, names get a sixth digit
STEM_PATTERN = rf"part-(?P<task>\d{{5,}})-\d{{5,}}-(?P<id>[0-9a-f]{{{PLAN_ID_DIGITS}}})"
SUFFIX_PATTERN = "|".join(re.escape(end) for format in FORMATS.values() for end in format.writes)
SHARD_NAME = re.compile(rf"{STEM_PATTERN}(?:{SUFFIX_PATTERN})")
