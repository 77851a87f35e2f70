"""An import-linter contract, since its wildcards cannot match the names that start with an underscore."""

import re

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class PrivateModules(Contract):
    """Only a package and its sub-packages may import its `_modules`. All others go through its `__init__`."""

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        trespasses = [
            f"{importer} -> {module}: import it from {private['package']}"
            for module in sorted(graph.modules)
            if (private := re.match(r"(?P<package>.+?)\._[^_]", module))
            for importer in sorted(graph.find_modules_that_directly_import(module))
            if not f"{importer}.".startswith(f"{private['package']}.")
        ]
        return ContractCheck(kept=not trespasses, metadata={"trespasses": trespasses})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for line in check.metadata["trespasses"]:
            output.print_error(line, bold=False)
