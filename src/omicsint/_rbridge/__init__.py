"""The R engine: the user's own copies of RMKL and mixKernel, called through rpy2.

rpy2 is imported, and R started, by the first call. The public functions in `kernels` validate the arguments.
"""

from omicsint._rbridge.mixkernel import combine_kernels
from omicsint._rbridge.rmkl import run_semkl, run_simple_mkl, run_spicy_mkl
from omicsint._rbridge.session import require_package

__all__ = ["combine_kernels", "require_package", "run_semkl", "run_simple_mkl", "run_spicy_mkl"]
