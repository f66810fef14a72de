# SPDX-License-Identifier: BSD-2-Clause
# The programs of the last release, to be run on the current library.

# Release 1.0.0.
RELEASE_COMMIT := b1126c327e266a5a1935789a9b5c3e7164970266

# Without the history nothing is built, and the next make tries again.
$(O)/compat/built: tests/compat/build tests/compat/build.mk | $(PACKAGES)
	$(call announce,BUILD)
	$(Q)CC='$(CC)' tests/compat/build $(RELEASE_COMMIT) $(@D)

lab: $(O)/compat/built
