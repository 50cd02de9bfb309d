"""What `import torch` finds in a spawned child of a process that has called `install`."""

import os
import sys

from edutensor.compat import alias

del sys.modules[__name__]
alias.install(os.environ.get(alias.CHILD_DEVICES) or None)
