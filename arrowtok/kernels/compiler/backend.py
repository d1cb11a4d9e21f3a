"""Optimizes LLVM IR, and compiles it to an object file for one processor."""

import functools

import llvmlite.binding as llvm

from arrowtok.kernels.runtime.platforms import Platform

# All that a library may take from the process.
_C_FUNCTIONS = {"memcpy", "memmove", "memset", "memcmp"}
# Intel's servers have AVX-512, so most that run the AVX2 library are AMD's. It is compiled for
# Zen 3, less each extension that x86-64-v3 lacks. LLVM's attribute "tune-cpu" gains nothing.
_BEYOND_V3 = (
    "adx aes clflushopt clwb clzero fsgsbase fsrm invpcid mwaitx pclmul pku prfchw rdpid rdpru "
    "rdrnd rdseed sha sse4a vaes vpclmulqdq wbnoinvd xsavec xsaveopt xsaves"
)
_TUNED = {"x86-64-v3": ("znver3", ",".join(f"-{name}" for name in _BEYOND_V3.split()))}


@functools.cache
def _machine(triple: str, processor: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(triple)
    model, features = _TUNED.get(processor, (processor, ""))
    return target.create_target_machine(model, features, opt=3, reloc="pic", codemodel="small")


def optimize(module: llvm.ModuleRef, platform: Platform) -> None:
    """Optimizes a module once, for all of a platform's processors.

    Every platform is 64-bit and little-endian, so Numba's IR for one suits them all.

    Optimizing takes three times as long as choosing instructions, so it is done once, with the
    costs of the most common processor. The result is still portable: LLVM splits vectors that are
    too wide.
    """
    triple = platform.triple or llvm.get_process_triple()
    machine = _machine(triple, platform.processors[len(platform.processors) // 2])
    module.triple, module.data_layout = triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False  # as Numba has them
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def emit_object(module: llvm.ModuleRef, processor: str, exported: list[str]) -> bytes:
    """Compiles a module to an object file that exports only the `exported` symbols."""
    for value in (*module.functions, *module.global_variables):
        if value.name in exported:
            if "windows" in module.triple:
                value.storage_class = "dllexport"
        elif not value.is_declaration:
            value.linkage = "internal"
        elif not value.name.startswith("llvm.") and value.name not in _C_FUNCTIONS:
            raise TypeError(f"{exported[0]} calls {value.name}, which no library can hold")
    return _machine(module.triple, processor).emit_object(module.clone())  # emitting changes it
