# Each of our charts links to this one from its own folder charts/, so there is nothing to fetch.
#
# All charts under one parent share the names of templates, even if they are of different releases.
# So the names start with `superpod.v1`. A change that an older chart could not use needs `v2`.
apiVersion: v2
name: superpod-library
description: The templates that the superpod charts share
type: library
version: 0.1.0
appVersion: 0.1.0
