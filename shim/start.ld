/* What every process runs and writes, with or without NVRTC. Each stretch of the file that it touches costs a page
   fault, so these are kept together. A pattern that fits nothing costs only time. */
SECTIONS {
  .plt : { *(.plt) }
  .text.start : {
    *(.text.__gmon_start__ .text.startup* .text.exit* .text.*cuguard*on_start* .text.*cuguard*on_exit*)
    *(.text.*7cuguard6attach* .text.*7cuguard3elf* .text.*7cuguard2os* .text.*cuguard..elf*)
    /* What they take from the standard library and the C library. */
    *(.text.*init_wrapper* .text.*4Once*call* .text.*8OnceLock*initialize* .text.*OnceLock$*initialize*)
    *(.text.*8converts9from_utf8*)
    *crtbegin*(.text) *libc_nonshared.a:*(.text)
  }
} INSERT BEFORE .text;

/* Its constants go beside the relocations, which the loader has just read. */
SECTIONS {
  .rodata.start : { *(.rodata.cst4 .rodata.cst8 .rodata.cst16 .rodata.cst32 .rodata.str1.1 .rodata.*7cuguard3elf*) }
} INSERT AFTER .rela.plt;
SECTIONS {
  .gcc_except_table : { *(.gcc_except_table*) }
} INSERT AFTER .rodata;

/* The loader writes to the last page of the data in any case. */
SECTIONS {
  .data.rare : { *(.data.*5start6FOLDER* .data.*MAPPINGS_CACHE*) }
} INSERT BEFORE .data;
SECTIONS {
  .data.start : {
    *(.bss.*7cuguard6attach* .bss.*7cuguard3elf* .bss.*7cuguard2os* .bss.*7cuguard5hooks6dlopen*)
    *(.bss.*4args4unix*) *crtbegin*(.bss*)
  }
} INSERT AFTER .data;
