"""The few names of Triton's native extension that other programs import."""

from . import libtriton as libtriton
