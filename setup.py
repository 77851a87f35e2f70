"""Ships the top-level `configs/` inside the package. All other metadata is in pyproject.toml."""

from setuptools import find_namespace_packages, find_packages, setup

configs = ["mmcanon.configs", *(f"mmcanon.configs.{name}" for name in find_namespace_packages("configs"))]

setup(
    packages=[*find_packages(include=["mmcanon", "mmcanon.*"]), *configs],
    package_dir={"mmcanon.configs": "configs"},
    package_data={"mmcanon": ["py.typed"], "mmcanon.reports": ["*.html"]},
)
