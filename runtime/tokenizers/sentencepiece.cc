// libsentencepiece has only a C++ interface. This is the little of it that ginc needs.
extern "C" {
#include "tokenizers/tokenizer.h"
}

#include <memory>
#include <sentencepiece_processor.h>

namespace {

using Processor = sentencepiece::SentencePieceProcessor;

void *open_model(const char *model, size_t bytes, struct error *error) {
    auto processor = std::make_unique<Processor>();
    auto status = processor->LoadFromSerializedProto({model, bytes});
    if (status.ok())
        return processor.release();
    fail(error, "libsentencepiece cannot load the model: %s", status.error_message());
    return nullptr;
}

void close_model(void *processor) {
    delete static_cast<Processor *>(processor);
}

void encode(const void *processor, const char *text, size_t length,
            void (*add)(void *, const char *, size_t, size_t), void *context) {
    sentencepiece::ImmutableSentencePieceText result;
    static_cast<const Processor *>(processor)
        ->Encode({text, length}, result.mutable_proto())
        .IgnoreError();
    for (const auto &piece : result.pieces())
        add(context, piece.piece().c_str(), piece.begin(), piece.end());
}

} // namespace

extern "C" const struct ginc_piece_library ginc_sentencepiece = {open_model, close_model, encode};
