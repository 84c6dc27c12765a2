from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["pyhalide*"]), "pyhalide.reference"],
    package_dir={"pyhalide": "pyhalide", "pyhalide.reference": "reference"},
)
