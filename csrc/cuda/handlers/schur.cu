#include "algorithms/ops/eig.h"
#include "algorithms/ops/hessenberg.h"
#include "cuda/runtime/driver.h"
#include "registry/specs/schur.h"

namespace jaxkernels {
namespace {

const Registration registrations[] = {
    {kGehrd, RunOperation<kGehrd, HessenbergOperation>},
    {kGees, RunOperation<kGees, SchurOperation>},
    {kGeev, RunOperation<kGeev, EigOperation>},
};

}  // namespace
}  // namespace jaxkernels
