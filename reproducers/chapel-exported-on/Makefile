# Run in the build folder, with the flags of the Makefile that chpl has written there.
include Makefile.squares

program: $(CALLER) libsquares.a
	$(CHPL_COMPILER) -x c++ $(CHPL_CFLAGS) -I. -o $@ $< $(CHPL_LDFLAGS) -lstdc++
