"""Compile the load program's kernels.cu, and write the PTX into the program."""

import ctypes
import re
from importlib.metadata import distribution
from pathlib import Path

LOAD = Path(__file__).resolve().parent.parent / "plugins/module_utils/_verify/probes/load"
PROGRAM = LOAD / "program.py"
# A driver compiles PTX for any later GPU, and refuses a version that is later than its own.
# CUDA 13 no longer writes PTX for this target, so the compiler is CUDA 11's.
TARGET, VERSION = "compute_50", "6.0"


def compile_to_ptx(source: str) -> str:
    folder = Path(str(distribution("nvidia-cuda-nvrtc-cu11").locate_file("nvidia/cuda_nvrtc/lib")))
    # The compiler opens this one by its name.
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.11.2"))
    program = ctypes.c_void_p()

    def output(kind: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, text)
        return text.value.decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    options = (ctypes.c_char_p * 1)(f"--gpu-architecture={TARGET}".encode())
    if nvrtc.nvrtcCompileProgram(program, len(options), options):
        raise SystemExit(output("ProgramLog"))
    return output("PTX")


def ptx() -> str:
    """Without comments and empty lines. The tests let ptxas confirm that the older version has every instruction."""
    compiled = compile_to_ptx((LOAD / "kernels.cu").read_text())
    compiled = re.sub(r"\.version .*", f".version {VERSION}", compiled)
    lines = (" ".join(line.partition("//")[0].split()) for line in compiled.splitlines())
    return "".join(f"\n{line}" for line in lines if line) + "\n"


if __name__ == "__main__":
    before, _, rest = PROGRAM.read_text().partition('PTX = """')
    after = rest.partition('"""')[2]
    PROGRAM.write_text(f'{before}PTX = """{ptx()}"""{after}')
