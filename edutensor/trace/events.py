"""Where the core's reports go. This module imports nothing else of edutensor."""

from __future__ import annotations

import threading
from typing import Any


class Listener(threading.local):
    """Holds the recorder of this thread, while there is one."""

    recorder: Any = None


listener = Listener()
