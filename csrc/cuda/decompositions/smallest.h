// Square matrices of order up to 4 get one thread each, which runs the algorithms of a Host lane.
// Each function returns whether it served the call.
#pragma once

#include "registry/call.h"

namespace jaxkernels {

bool TryGeqrfByThread(const Call& call);
bool TryOrgqrByThread(const Call& call);
bool TryQrByThread(const Call& call);
bool TrySyevdByThread(const Call& call);
bool TryGesddByThread(const Call& call);

}  // namespace jaxkernels
