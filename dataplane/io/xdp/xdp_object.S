/* The compiled XDP program, as bytes of ours. OBJECT is its path. */
    .section .rodata
    .balign 8
    .globl xdp_object, xdp_object_end
xdp_object:
    .incbin OBJECT
xdp_object_end:

    .section .note.GNU-stack, "", %progbits
