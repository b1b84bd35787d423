"""The two engines that run a `Program`. They know no loss, optimizer or network."""
