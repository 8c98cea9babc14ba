# CTest reads this before it runs anything. Tests neither touch the user's disk cache nor let it
# stand in for the compiler; those of the cache turn it on in a directory of their own.
set(ENV{FRIT_CACHE} 0)
