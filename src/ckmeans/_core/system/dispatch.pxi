# Choose the instruction set. Its kernels are imported only if the processor supports it.

cdef const KernelTable* active_kernels = NULL
cdef str active_instruction_set = ""


cdef const KernelTable* get_kernels() noexcept nogil:
    return active_kernels


cdef bint has_bits(uint32_t register, tuple bits):
    return all([register >> bit & 1 for bit in bits])


cdef bint is_built(str name):
    return import_module("importlib.util").find_spec(f"ckmeans._core.vector.{name}") is not None


def list_instruction_sets():
    """Return the instruction sets that this processor supports, best first."""
    cdef uint32_t[4] basic, extended, extended_subleaf
    names = ["portable"]
    if has_neon():
        names += ["neon", "neon_dot"] if has_neon_dot() else ["neon"]
    read_cpuid(0, 0, basic)
    if basic[0] >= 7:
        read_cpuid(1, 0, basic)
        read_cpuid(7, 0, extended)
        read_cpuid(7, 1, extended_subleaf)
        # FMA, OSXSAVE, AVX and F16C; BMI1, AVX2 and BMI2; the system saves the 256-bit registers.
        if (
            has_bits(basic[2], (12, 27, 28, 29))
            and has_bits(extended[1], (3, 5, 8))
            and has_bits(<uint32_t>read_xcr0(), (1, 2))
        ):
            names.append("avx2")
            # AVX-VNNI, whose kernels an old compiler cannot build.
            if extended[0] >= 1 and has_bits(extended_subleaf[0], (4,)) and is_built("avx2_dot"):
                names.append("avx2_dot")
            # AVX-512 F, DQ, BW and VL; the system saves the mask and 512-bit registers; VNNI.
            if (
                has_bits(extended[1], (16, 17, 30, 31))
                and has_bits(<uint32_t>read_xcr0(), (5, 6, 7))
            ):
                names += ["avx512", "avx512_dot"] if has_bits(extended[2], (11,)) else ["avx512"]
    return names[::-1]


def get_instruction_set():
    """Return the instruction set in use."""
    return active_instruction_set


def set_instruction_set(str name):
    """Use one of `list_instruction_sets()` for the row blocks created from now on."""
    global active_kernels, active_instruction_set
    supported = list_instruction_sets()
    if name not in supported:
        raise ValueError(f"name must be one of {supported} on this processor, not {name!r}.")
    table = import_module(f"ckmeans._core.vector.{name}").table
    active_kernels = <const KernelTable*>PyCapsule_GetPointer(table, "ckmeans.kernels")
    active_instruction_set = name


def select_instruction_set(str limit):
    """Return the best supported instruction set up to `limit`, a value of CKMEANS_ISA."""
    limits = {"portable": 0, "neon": 1, "avx2": 1, "avx2_dot": 2, "avx512": 3, "": 3}
    if limit not in limits:
        raise ValueError(
            f"CKMEANS_ISA must be avx512, avx2_dot, avx2, neon or portable, not {limit!r}."
        )
    ranks = limits | {"neon_dot": 1, "avx512_dot": 3}
    return [name for name in list_instruction_sets() if ranks[name] <= ranks[limit]][0]


set_instruction_set(select_instruction_set(os.environ.get("CKMEANS_ISA", "").strip().lower()))
