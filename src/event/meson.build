sources += files('catalog.c')
