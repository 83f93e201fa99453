sources += files('walk.c')
