#pragma once

#include "graph/graph.h"

namespace rillet {

// Makes those of TensorFlow's default rewrites on which programs rely for an answer: a finite
// log(softmax(x)), log(1 + x) and exp(x) - 1 that keep a small x, and the extremes of a monotonic
// function taken before it saturates. As there, a value that has other users is left as it is.
//
// `linked` is as Link() gives it, so nothing in it has been checked.
void StabilizeFormulas(Graph& linked);

}  // namespace rillet
