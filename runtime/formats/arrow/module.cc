// libginc_arrow.so: Apache Arrow's readers behind the C interface of formats/arrow_module.h.
// Everything runs on the caller's thread and uses malloc, so Arrow starts no pools of its own.
extern "C" {
#include "formats/arrow_module.h"
}

#include "formats/arrow/values.h"

#include <algorithm>
#include <arrow/io/file.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

namespace {

using values::check;
using values::Json;
using values::take;
using Batch = std::shared_ptr<arrow::RecordBatch>;
using File = std::shared_ptr<arrow::io::ReadableFile>;

class Source {
  public:
    virtual ~Source() = default;
    virtual std::shared_ptr<arrow::Schema> schema() = 0;
    // Goes back to the first row. Batches will have at least these columns.
    virtual void start(const std::vector<int> &columns) = 0;
    // Null at the end.
    virtual Batch next() = 0;
};

class ParquetSource : public Source {
  public:
    explicit ParquetSource(const File &file) {
        // Pages are read as they are needed, since one row group may hold the whole file.
        parquet::ReaderProperties pages(arrow::system_memory_pool());
        pages.enable_buffered_stream();
        pages.set_buffer_size(64 << 10);
        pages.set_page_checksum_verification(true);
        parquet::ArrowReaderProperties columns(false);
        columns.set_pre_buffer(false);
        parquet::arrow::FileReaderBuilder builder;
        check(builder.Open(file, pages));
        check(
            builder.memory_pool(arrow::system_memory_pool())->properties(columns)->Build(&reader));
        metadata = reader->parquet_reader()->metadata();
    }

    std::shared_ptr<arrow::Schema> schema() override {
        std::shared_ptr<arrow::Schema> schema;
        check(reader->GetSchema(&schema));
        // Other writers than Arrow keep the metadata only in Parquet's own footer.
        const auto &own = metadata->key_value_metadata();
        return own && !(schema->metadata() && schema->metadata()->Contains("huggingface"))
                   ? schema->WithMetadata(own)
                   : schema;
    }

    void start(const std::vector<int> &columns) override {
        batches.reset();
        leaves.clear();
        group = rows = rows_due = 0;
        for (int column : columns)
            add_leaves(reader->manifest().schema_fields.at(column));
    }

    // One row group at a time: Arrow cannot join the dictionaries of two inside a list.
    Batch next() override {
        for (;;) {
            Batch batch = batches ? take(batches->Next()) : nullptr;
            if (batch) {
                rows += batch->num_rows();
                return batch;
            }
            bool is_last = group == metadata->num_row_groups();
            if (rows != rows_due || (is_last && rows != metadata->num_rows()))
                throw std::runtime_error("the footer counts other rows than the pages hold");
            if (is_last)
                return nullptr;
            open_group(group++);
        }
    }

  private:
    void add_leaves(const parquet::arrow::SchemaField &field) {
        if (field.is_leaf())
            leaves.push_back(field.column_index);
        for (const auto &child : field.children)
            add_leaves(child);
    }

    // A batch has about a megabyte, or fewer.
    void open_group(int index) {
        auto sizes = metadata->RowGroup(index);
        if (sizes->num_rows() < 0 || sizes->num_rows() > metadata->num_rows() - rows_due)
            throw std::runtime_error("the footer's counts of rows disagree");
        rows_due += sizes->num_rows();
        int64_t row_bytes = sizes->total_byte_size() / std::max<int64_t>(sizes->num_rows(), 1);
        reader->set_batch_size(
            std::clamp<int64_t>((1 << 20) / std::max<int64_t>(row_bytes, 1), 1, 4096));
        batches.reset();
        batches = take(reader->GetRecordBatchReader({index}, leaves));
    }

    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::shared_ptr<parquet::FileMetaData> metadata;
    std::unique_ptr<arrow::RecordBatchReader> batches;
    std::vector<int> leaves;
    int group = 0;
    int64_t rows = 0, rows_due = 0;
};

arrow::ipc::IpcReadOptions ipc_options(const std::vector<int> &columns) {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = arrow::system_memory_pool();
    options.use_threads = false;
    options.included_fields = columns;
    return options;
}

class FileSource : public Source {
  public:
    explicit FileSource(File opened) : file(std::move(opened)) {
        FileSource::start({});
    }

    std::shared_ptr<arrow::Schema> schema() override {
        return reader->schema();
    }

    void start(const std::vector<int> &columns) override {
        reader = take(arrow::ipc::RecordBatchFileReader::Open(file, ipc_options(columns)));
        index = 0;
    }

    Batch next() override {
        if (index < reader->num_record_batches())
            return take(reader->ReadRecordBatch(index++));
        if (count_batches() > index)
            throw std::runtime_error("the footer lists fewer batches than the file holds");
        return nullptr;
    }

  private:
    // Those that follow one another from the start. Arrow goes by the footer's list alone.
    int count_batches() {
        int count = 0;
        int32_t prefix[2]; // a marker, and the length of the message's header
        for (int64_t at = 8, size = take(file->GetSize());
             take(file->ReadAt(at, 8, prefix)) == 8 && prefix[0] == -1 && prefix[1] > 0;) {
            auto header = take(file->ReadAt(at + 8, std::min<int64_t>(prefix[1], size - at)));
            auto message = take(arrow::ipc::Message::Open(header, nullptr));
            count += message->type() == arrow::ipc::MessageType::RECORD_BATCH;
            at += 8 + header->size() + std::clamp<int64_t>(message->body_length(), 0, size);
        }
        return count;
    }

    File file;
    std::shared_ptr<arrow::ipc::RecordBatchFileReader> reader;
    int index = 0;
};

class StreamSource : public Source {
  public:
    explicit StreamSource(File opened) : file(std::move(opened)) {
        StreamSource::start({});
    }

    std::shared_ptr<arrow::Schema> schema() override {
        return reader->schema();
    }

    void start(const std::vector<int> &columns) override {
        check(file->Seek(0));
        reader = take(arrow::ipc::RecordBatchStreamReader::Open(file, ipc_options(columns)));
    }

    // To Arrow, a run of zeros where a batch should start is the end.
    Batch next() override {
        Batch batch = take(reader->Next());
        if (!batch && take(file->Tell()) != take(file->GetSize()))
            throw std::runtime_error("the stream ends before the file does");
        return batch;
    }

  private:
    File file;
    std::shared_ptr<arrow::ipc::RecordBatchStreamReader> reader;
};

class RowReader {
  public:
    RowReader(const char *path, arrow_layout layout) {
        // Arrow would report a mapped file that shrinks with SIGBUS, so it is read.
        File file = take(arrow::io::ReadableFile::Open(path, arrow::system_memory_pool()));
        if (layout == PARQUET_FILE)
            source = std::make_unique<ParquetSource>(file);
        else if (layout == ARROW_FILE)
            source = std::make_unique<FileSource>(file);
        else
            source = std::make_unique<StreamSource>(file);
        schema = source->schema();
    }

    Json describe_columns() const {
        Json list = values::own(json_array());
        for (const auto &field : schema->fields()) {
            Json pair = values::own(json_array());
            values::append(pair, values::text(field->name()));
            values::append(pair, values::describe(*field->type()));
            values::append(list, std::move(pair));
        }
        return list;
    }

    Json features() const {
        const auto &metadata = schema->metadata();
        int index = metadata ? metadata->FindKey("huggingface") : -1;
        return index < 0 ? nullptr : values::text(metadata->value(index));
    }

    void select(std::vector<int> indexes) {
        is_started = is_started && indexes == columns;
        columns = std::move(indexes);
    }

    Json next() {
        if (!is_started) {
            source->start(columns);
            first = end = 0;
            is_started = true;
        }
        while (given >= end)
            if (!next_batch())
                return nullptr;
        Json row = values::own(json_object());
        for (size_t i = 0; i < columns.size(); i++)
            values::set(row, schema->field(columns[i])->name(),
                        values::convert(*arrays[i], given - first));
        given++;
        return row;
    }

  private:
    bool next_batch() {
        arrays.clear();
        Batch batch = source->next();
        if (!batch)
            return false;
        check(batch->ValidateFull()); // Arrow's readers trust a file's offsets and indexes
        for (int column : columns) {
            arrays.push_back(batch->GetColumnByName(schema->field(column)->name()));
            if (!arrays.back())
                throw std::runtime_error("a batch lacks one of the columns");
        }
        first = end;
        if (batch->num_rows() < 0 || __builtin_add_overflow(first, batch->num_rows(), &end))
            throw std::runtime_error("a batch has an impossible count of rows");
        return true;
    }

    std::unique_ptr<Source> source;
    std::shared_ptr<arrow::Schema> schema;
    std::vector<int> columns;
    bool is_started = false;
    arrow::ArrayVector arrays; // of the rows from `first` to `end`
    int64_t first = 0, end = 0, given = 0;
};

// No exception may reach C.
template <typename Work> bool attempt(struct error *error, Work work) {
    try {
        work();
        return true;
    } catch (const std::exception &exception) {
        std::string_view reason = exception.what();
        reason = reason.substr(0, std::min(reason.find('\n'), sizeof error->text - 1));
        error->text[reason.copy(error->text, reason.size())] = '\0';
        return false;
    }
}

void *open_reader(const char *path, arrow_layout layout, json_t **columns, json_t **features,
                  struct error *error) {
    std::unique_ptr<RowReader> reader;
    bool ok = attempt(error, [&] {
        reader = std::make_unique<RowReader>(path, layout);
        *columns = reader->describe_columns().release();
        *features = reader->features().release();
    });
    return ok ? reader.release() : nullptr;
}

void select_columns(void *reader, const int *indexes, size_t count) noexcept {
    static_cast<RowReader *>(reader)->select({indexes, indexes + count});
}

bool next_row(void *reader, json_t **row, struct error *error) {
    return attempt(error, [&] { *row = static_cast<RowReader *>(reader)->next().release(); });
}

void close_reader(void *reader) {
    delete static_cast<RowReader *>(reader);
}

} // namespace

const struct arrow_module ginc_arrow_1 = {
    .open = open_reader, .select = select_columns, .next = next_row, .close = close_reader};
