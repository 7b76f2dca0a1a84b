/* The C start files refer to their own, empty, tables. */
SECTIONS {
    /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .eh_frame .gcc_except_table .gcc_except_table.*) }
} INSERT AFTER .text;
