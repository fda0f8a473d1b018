/* Stands in for some LAPACK routines, which do nothing and report FAILING_INFO. */
#include <stdlib.h>

static int Info(void) { return atoi(getenv("FAILING_INFO")); }

int scipy_LAPACKE_dstedc_work(void) { return Info(); }
int scipy_LAPACKE_dsterf_work(void) { return Info(); }
int scipy_LAPACKE_zgetrf_work(void) { return Info(); }
int scipy_LAPACKE_zpotrf_work(void) { return Info(); }
int scipy_LAPACKE_dgeqrf_work(void) { return Info(); }
int scipy_LAPACKE_dgesdd_work(void) { return Info(); }
int scipy_LAPACKE_dgehrd_work(void) { return Info(); }
int scipy_LAPACKE_dgees_work(void) { return Info(); }
int scipy_LAPACKE_dgeevx_work(void) { return Info(); }
