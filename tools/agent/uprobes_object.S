/* The compiled probes, as bytes of ours. OBJECT is their path. */
    .section .rodata
    .balign 8
    .globl probes_object, probes_object_end
probes_object:
    .incbin OBJECT
probes_object_end:

    .section .note.GNU-stack, "", %progbits
