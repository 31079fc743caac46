"""Files and pipes to blocks of samples, and back; resampling."""
