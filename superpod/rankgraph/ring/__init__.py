"""This package orders ranks into a ring that avoids cut links and seldom leaves a SuperPod."""
