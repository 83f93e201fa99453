/* The sites by which the agent sees what a process writes to standard output and error: HANDLER_OUTPUT. */
#pragma once

/* The low byte of the detail. The first operand is the return address of the call, and the second is its subject. */
enum output_role {
    /* The subject is a stream, or leads to one through as many pointers as the detail says. */
    OUTPUT_FILE,     /* the entry of a function that writes to a FILE */
    OUTPUT_PERROR,   /* the same, but it may go through a copy of the FILE's descriptor */
    OUTPUT_OSTREAM,  /* the same for a std::ostream */
    OUTPUT_FLUSH,    /* the entry of one that empties a FILE's buffer, with its lock held */
    OUTPUT_TRANSFER, /* the same, but it makes its own system calls, and the third operand is more bytes to write */
    OUTPUT_LOCK,     /* flockfile() */
    OUTPUT_UNLOCK,
    OUTPUT_LOOK, /* where a traced call begins or ends, in code that may put characters into the buffer by itself */

    /* The subject is a descriptor. */
    OUTPUT_WRITE,  /* the third operand is the bytes, and the fourth their number */
    OUTPUT_WRITEV, /* they are the pieces, and their number */
    OUTPUT_FORMAT, /* the function calls one of those */

    OUTPUT_EXIT, /* of any of these functions. The only operand is the result */
};

enum {
    OUTPUT_POINTERS_SHIFT = 8,
    OUTPUT_OPERANDS = 4,
};

/* The words of a message's record. */
enum {
    MESSAGE_DESCRIPTOR,
    MESSAGE_SIZE,
    MESSAGE_CALLER, /* a return address, or 0 */
    MESSAGE_BYTES,
};
