/* Pictures of layouts, for people. */
#ifndef TILEC_FRONT_GLUON_PICTURE_H
#define TILEC_FRONT_GLUON_PICTURE_H

#include "front/gluon/scheme.h"

typedef enum PictureStyle { PICTURE_TEXT, PICTURE_COLOR, PICTURE_SVG } PictureStyle;

typedef struct Subject {
    const Scheme *scheme;
    Numbers shape;
    int element_bits;     /* for a shared scheme */
    const Scheme *access; /* a distributed scheme that reads or writes the shared one, or NULL */
} Subject;

/* A cell for each element, with the thread and register that hold it, or its bank of shared memory. */
const char *draw_layout(Site site, const Subject *subject, PictureStyle style);

#endif
