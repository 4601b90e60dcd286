"""Which operation a config means."""

from dataclasses import replace
from pkgutil import resolve_name

from pipeline.config.files import locate_function
from pipeline.config.names import Names, extend
from pipeline.config.operations import known_operations
from pipeline.config.schema import Config, KernelConfig
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError
from pipeline.operations.custom import Custom
from pipeline.operations.protocol import Operation
from pipeline.tensor.functions import load_function, users_code


def operation_of(config: Config, facts: DeviceFacts) -> Operation:
    # A built-in's tunables are words of its own, and no names for expressions.
    names = scope(replace(config, kernel=KernelConfig()) if config.kernel.builtin else config, facts)
    if config.operation:
        path, name = locate_function(config.operation, config.folder, "operation")
        own = load_function(path, name, "operation")
        if config.kernel.builtin or not (isinstance(own, type) and issubclass(own, Operation)):
            raise ConfigError(f"operation: {name} must be a subclass of Operation, and needs a kernel of your own.")
        with users_code(path, "operation"):
            return own(config, names, facts)
    for name, keys in known_operations().items():
        if config.kernel.builtin in keys.builtins or getattr(config.verify, name):
            return resolve_name(keys.target)(config, names, facts)
    return Custom(config, names, facts)


def scope(config: Config, facts: DeviceFacts) -> Names:
    """The names that a case's expressions see."""
    if shared := config.problem.keys() & config.kernel.params.keys():
        name = min(shared)
        raise ConfigError(f"kernel.params.{name}: problem.{name} has the same name. Rename one of them.")
    names = {
        "sm_count": facts.sm_count,
        "capability": 10 * facts.capability[0] + facts.capability[1],
        "warp_size": 32,
        "max_threads_per_block": facts.max_threads_per_block,
        "shared_bytes_per_block": facts.shared_bytes_per_block,
        "shared_bytes_per_sm": facts.shared_bytes_per_sm,
        "l2_bytes": facts.l2_bytes,
    }
    return extend(extend(names, config.problem, "problem"), config.kernel.params, "kernel.params")
