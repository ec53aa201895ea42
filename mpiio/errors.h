/* How errors become MPI's. In this folder and its fronts, an `error` is 0 or an explained -errno, and an
 * `error_code` is MPI's. */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* These errors have no other use here, and stand for MPI classes that have no errno. */
enum { ERROR_NOT_SAME = -EBADE, ERROR_HINT_VALUE = -EDOM, ERROR_BUFFER = -EFAULT };

/* Programs seldom check what MPI-IO returns, so with `aloud` the explanation is printed too. */
int error_code_of(int error, bool aloud);

/* Libraries probe for files by opening them, so the errors that they would meet without us are not printed.
 */
bool error_is_everyday(int error);

/* Makes an MPI error code of that class. Each front defines it. */
int front_error_code(int class, const char *explanation);
