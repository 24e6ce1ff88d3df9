# AVX-VNNI's two instructions as macros in AVX2, so that vector_avxvnni.h runs on any x86 host.
.macro vpdpbusd signed, unsigned, sums
    add_products vpdpbusd, \signed, \unsigned, \sums
.endm

.macro vpdpwssd signed, unsigned, sums
    add_products vpdpwssd, \signed, \unsigned, \sums
.endm

.macro add_products instruction, signed, unsigned, sums
    lea -320(%rsp), %rsp  # Past the red zone.
    vmovdqu \signed, (%rsp)
    vmovdqu \unsigned, 32(%rsp)
    vmovdqu %ymm0, 64(%rsp)
    vmovdqu %ymm1, 96(%rsp)
    vmovdqu (%rsp), %ymm0
    vmovdqu 32(%rsp), %ymm1
    products_of_\instruction
    vmovdqu %ymm0, (%rsp)
    vmovdqu 64(%rsp), %ymm0
    vmovdqu 96(%rsp), %ymm1
    vpaddd (%rsp), \sums, \sums
    lea 320(%rsp), %rsp
.endm

.macro products_of_vpdpwssd
    vpmaddwd %ymm0, %ymm1, %ymm0
.endm

# The odd bytes and then the even ones, as words, so that nothing saturates.
.macro products_of_vpdpbusd
    vpsraw $8, %ymm0, %ymm0
    vpsrlw $8, %ymm1, %ymm1
    vpmaddwd %ymm0, %ymm1, %ymm0
    vmovdqu %ymm0, 128(%rsp)
    vmovdqu (%rsp), %ymm0
    vmovdqu 32(%rsp), %ymm1
    vpsllw $8, %ymm0, %ymm0
    vpsllw $8, %ymm1, %ymm1
    vpsraw $8, %ymm0, %ymm0
    vpsrlw $8, %ymm1, %ymm1
    vpmaddwd %ymm0, %ymm1, %ymm0
    vpaddd 128(%rsp), %ymm0, %ymm0
.endm
