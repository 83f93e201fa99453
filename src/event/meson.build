sources += files('catalog.c', 'sample.c')
