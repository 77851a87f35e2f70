"""The requirements, and shipping the top-level `configs/` inside the package. All else is in pyproject.toml."""

import site
import sys
from importlib.metadata import distributions

from setuptools import find_namespace_packages, setup

REQUIREMENTS = [
    "av>=17.1",
    "charset_normalizer>=3",
    "filelock>=3.24",  # older ones take a share without locks for a lock that is held
    "huggingface_hub>=0.23",
    "jinja2>=3.1",
    "lightly>=1.6,<2",  # 1.6 has no online version check
    "matplotlib>=3.7",
    "numpy>=1.26",
    "pillow>=12",  # older ones lack AVIF, or misread the size of a gain map
    "pytorch-lightning>=2.6,<3",
    "pyyaml>=6",
    "rich>=13",
    "safetensors>=0.4.5",
    "scipy>=1.11",
    "setuptools<82",  # MMEngine finds `mmpretrain::` configs through pkg_resources
    "tifftools>=1.7",
    "timm>=1.0.17",  # as OpenCLIP needs. Before 1.0.15, synchronised batch norm loses evaluation mode
    "torch>=2.7",
    "torchvision>=0.22",
]

# Other distributions hold these same modules, and pip would write over them. A requirement cannot say "either", so
# each of these is left out where one of its rivals is installed.
RIVALS = {
    "mmcv-lite>=2.1,<2.4": ("mmcv", "onedl-mmcv", "onedl-mmengine"),  # the last, since mmcv-lite brings MMEngine
    "mmengine>=0.10.7,<0.11": ("onedl-mmengine",),
    "mmpretrain>=1.2,<1.3": ("onedl-mmpretrain",),
}


def is_installed(name: str) -> bool:
    """pip takes the environment's folders out of `sys.path` while it builds, so they are named here."""
    own = [site.getusersitepackages()] if sys.prefix == sys.base_prefix else []
    return any(distributions(name=name, path=[*site.getsitepackages(), *own]))


configs = ["mmcanon.configs", *(f"mmcanon.configs.{name}" for name in find_namespace_packages("configs"))]

setup(
    install_requires=[*REQUIREMENTS, *(name for name, rivals in RIVALS.items() if not any(map(is_installed, rivals)))],
    packages=[*find_namespace_packages(include=["mmcanon", "mmcanon.*"]), *configs],
    package_dir={"mmcanon.configs": "configs"},
    package_data={"mmcanon": ["py.typed"], "mmcanon.canon.ready_made": ["*"], "mmcanon.reports": ["*.html"]},
)
