# Assembly has no BTF, and only the lines that it gives itself.
	.file 1 "handwritten.s"
	.section xdp,"ax",@progbits
	.globl by_hand
	.type by_hand,@function
by_hand:
	.loc 1 8
	r2 = 0x100000002 ll
	r0 = r2
	.loc 1 11
	r1 = *(u32 *)(r1 + 0)
	.loc 1 13
	r0 = *(u8 *)(r1 + 20) # REJECTED
	exit
	.size by_hand, .-by_hand
