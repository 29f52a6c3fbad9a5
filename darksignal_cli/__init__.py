"""DarkSignal's Python API: everything that the commands do, on arrays or files.

The names are listed in __init__.pyi. Each loads on first use, so a command pays only for what it runs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
