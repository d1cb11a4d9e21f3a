"""CPU feature detection: the LLVM IR with which the baseline library finds the x86-64 level."""

from arrowtok.kernels.runtime.library import LEVEL_SYMBOL


def _bits(*numbers: int) -> int:
    return sum(1 << number for number in numbers)


# The levels of the x86-64 psABI, as bits of CPUID's answers.
# Leaf 1, ECX: SSE3, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX, F16C
_V3_BASIC = _bits(0, 9, 12, 13, 19, 20, 22, 23, 26, 27, 28, 29)
_V3_STRUCTURED = _bits(3, 5, 8)  # leaf 7, EBX: BMI1, AVX2, BMI2
_V3_EXTENDED = _bits(0, 5)  # leaf 0x80000001, ECX: LAHF, LZCNT
_V4_STRUCTURED = _bits(16, 17, 28, 30, 31)  # leaf 7, EBX: AVX-512 F, DQ, CD, BW, VL
_V3_SAVED, _V4_SAVED = _bits(1, 2), _bits(5, 6, 7)  # XCR0: the registers that the system saves

# The function returns an index of `platforms.X86_64`.
LEVEL_IR = f"""
define internal i1 @has(i32 %leaf, i32 %register, i32 %bits) {{
  %answer = call {{i32, i32, i32, i32}} asm "cpuid",
      "={{ax}},={{bx}},={{cx}},={{dx}},{{ax}},{{cx}}"(i32 %leaf, i32 0)
  %b = extractvalue {{i32, i32, i32, i32}} %answer, 1
  %c = extractvalue {{i32, i32, i32, i32}} %answer, 2
  %is_b = icmp eq i32 %register, 1
  %found = select i1 %is_b, i32 %b, i32 %c
  %shared = and i32 %found, %bits
  %all = icmp eq i32 %shared, %bits
  ret i1 %all
}}

define internal i1 @saves(i32 %bits) {{
  %answer = call {{i32, i32}} asm sideeffect "xgetbv", "={{ax}},={{dx}},{{cx}}"(i32 0)
  %found = extractvalue {{i32, i32}} %answer, 0
  %shared = and i32 %found, %bits
  %all = icmp eq i32 %shared, %bits
  ret i1 %all
}}

define i32 @{LEVEL_SYMBOL}() {{
  %basic = call i1 @has(i32 1, i32 2, i32 {_V3_BASIC})
  br i1 %basic, label %has_xsave, label %baseline
has_xsave:
  %structured = call i1 @has(i32 7, i32 1, i32 {_V3_STRUCTURED})
  %extended = call i1 @has(i32 {0x80000001}, i32 2, i32 {_V3_EXTENDED})
  %saved = call i1 @saves(i32 {_V3_SAVED})
  %both = and i1 %structured, %extended
  %v3 = and i1 %both, %saved
  br i1 %v3, label %tuned, label %baseline
tuned:
  %wide = call i1 @has(i32 7, i32 1, i32 {_V4_STRUCTURED})
  %wide_saved = call i1 @saves(i32 {_V4_SAVED})
  %v4 = and i1 %wide, %wide_saved
  %level = select i1 %v4, i32 2, i32 1
  ret i32 %level
baseline:
  ret i32 0
}}
"""
