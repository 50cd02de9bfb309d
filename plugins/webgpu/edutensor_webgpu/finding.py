"""Which adapters there are, and what edutensor needs to test them before their first use."""

import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

from edutensor.plugin import SelfTest, UnavailableError
from edutensor_webgpu.driver import Adapter

_IN_A_TAB = sys.platform == "emscripten"
_SETTINGS = ("VK_", "MESA_", "WGPU", "LP_", "GALLIUM_")  # how the drivers' variables start


def find_adapters() -> list[Adapter]:
    if _IN_A_TAB:
        from edutensor_webgpu.tab import find_adapters as find
    else:
        _driver_files()  # importing wgpu takes half a second, which this may spare
        from edutensor_webgpu.desktop import find_adapters as find
    if not (adapters := find()):
        raise _no_adapter()
    return adapters


def listing_test() -> SelfTest:
    """Listing the adapters loads every driver, and a broken one may abort the process."""
    return _test([(str(file), file.lstat().st_mtime) for file in _driver_files()])


def device_test(adapter: Adapter) -> SelfTest:
    return _test([adapter.name, adapter.backend, adapter.version])


def _test(subject: object) -> SelfTest:
    if _IN_A_TAB:  # where the test runs each time, and no verdict is kept
        return SelfTest("", Path(), "Update the browser, or try another.")
    import platformdirs

    folder = platformdirs.user_cache_path() / "edutensor-webgpu"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    key = repr((subject, platform.machine(), platform.release(), settings))
    return SelfTest(key, folder, "Update the GPU's driver, and then run `edutensor doctor`.")


def _driver_files() -> list[Path]:
    """On Linux, the files that name Vulkan's drivers. If there is none, there is no adapter."""
    if sys.platform != "linux":
        return []

    def paths(*variables: str) -> list[Path]:
        return [Path(x) for name in variables for x in os.environ.get(name, "").split(":") if x]

    if not (places := paths("VK_DRIVER_FILES") or paths("VK_ICD_FILENAMES")):
        roots = paths("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS")
        usual = "~/.config", "~/.local/share", "/etc", "/etc/xdg", "/usr/local/share", "/usr/share"
        others = "/usr/local/etc", "/run/opengl-driver/share", f"{sys.prefix}/share"  # NixOS, conda
        roots += [Path(os.path.expanduser(root)) for root in (*usual, *others)]
        places = paths("VK_ADD_DRIVER_FILES") + [root / "vulkan/icd.d" for root in roots]
    files = {x for x in places if os.path.isfile(x)}
    files.update(x for place in places if os.path.isdir(place) for x in place.glob("*.json"))
    if not files:
        raise _no_adapter()
    return sorted(files)


def _no_adapter() -> UnavailableError:
    if _IN_A_TAB:
        return UnavailableError("This browser offers no WebGPU adapter.", step="hardware")
    fix = "If this computer has a GPU, install its newest driver."
    if sys.platform == "linux":
        fix = (
            "For a GPU, install its Vulkan driver. On Debian or Ubuntu, those for Intel and AMD "
            "come with: sudo apt install mesa-vulkan-drivers libvulkan1"
        )
    return UnavailableError("No WebGPU adapter was found.", fix, "hardware")
