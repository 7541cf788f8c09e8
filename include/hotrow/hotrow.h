// All of hotrow's C++ interface. What is in `hotrow::detail` is not a part of it.
//
// Later versions may add overloads, enumerators after the last, and fields after the last.
#pragma once

// IWYU pragma: begin_exports
#include "hotrow/context.h"
#include "hotrow/cuda.h"
#include "hotrow/disk_tables.h"
#include "hotrow/dtype.h"
#include "hotrow/embedding_bag.h"
#include "hotrow/error.h"
#include "hotrow/index_select.h"
#include "hotrow/lookup_table.h"
#include "hotrow/ngram.h"
#include "hotrow/ngram_hasher.h"
#include "hotrow/optimizer.h"
#include "hotrow/pooling.h"
#include "hotrow/quantized.h"
#include "hotrow/rowwise_adagrad.h"
#include "hotrow/rowwise_counter.h"
#include "hotrow/shape.h"
#include "hotrow/similarity_focus.h"
#include "hotrow/sparse_rows.h"
#include "hotrow/tables.h"
#include "hotrow/view.h"
#include "hotrow/vocabulary.h"
// IWYU pragma: end_exports
