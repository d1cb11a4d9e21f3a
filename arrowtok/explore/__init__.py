"""Looking at tokens and at corpora: `tok.show`, `arrowtok.stats` and `arrowtok.compare`."""

import sys

from arrowtok import vocabulary

sys.modules[f"{__name__}.vocabulary"] = vocabulary  # where the pickles of 0.1.0 look for it
