// values.h: Arrow's types and values as JSON, in the forms that formats/arrow.h describes. It is a
// header because Arrow's own headers take seconds to compile, for each file that includes them.
#pragma once

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/float16.h>
#include <charconv>
#include <cmath>
#include <jansson.h>
#include <memory>
#include <stdexcept>

namespace values {

using arrow::Type;

struct Release {
    void operator()(json_t *json) const {
        json_decref(json);
    }
};
using Json = std::unique_ptr<json_t, Release>;

inline void check(const arrow::Status &status) {
    if (!status.ok())
        throw std::runtime_error(status.message());
}

template <typename T> T take(arrow::Result<T> result) {
    check(result.status());
    return result.MoveValueUnsafe();
}

inline Json own(json_t *json) {
    if (!json)
        throw std::bad_alloc();
    return Json(json);
}

inline Json text(std::string_view bytes) {
    Json json(json_stringn(bytes.empty() ? "" : bytes.data(), bytes.size()));
    if (!json)
        throw std::runtime_error("a name or a text is not UTF-8");
    return json;
}

inline void append(const Json &list, Json item) {
    if (json_array_append_new(list.get(), item.release()) != 0)
        throw std::bad_alloc();
}

inline void set(const Json &object, std::string_view name, Json value) {
    if (json_object_getn(object.get(), name.data(), name.size()))
        throw std::runtime_error("two fields are named '" + std::string(name) + "'");
    if (json_object_setn_new(object.get(), name.data(), name.size(), value.release()) != 0)
        throw std::runtime_error("a field's name is not UTF-8");
}

inline bool is_text(Type::type id) {
    return id == Type::STRING || id == Type::LARGE_STRING || id == Type::STRING_VIEW;
}

inline bool is_text_map(const arrow::DataType &type) {
    return type.id() == Type::MAP &&
           is_text(static_cast<const arrow::MapType &>(type).key_type()->id());
}

inline const char *type_name(const arrow::DataType &type) {
    Type::type id = type.id();
    if (is_text(id))
        return "text";
    if (arrow::is_integer(id) || arrow::is_floating(id))
        return arrow::is_integer(id) ? "integer" : "real";
    if (arrow::is_base_binary_like(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY)
        return "bytes";
    if (id == Type::STRUCT || id == Type::MAP)
        return "object";
    if (id == Type::BOOL || id == Type::NA)
        return id == Type::BOOL ? "boolean" : "null";
    return "other";
}

inline Json describe(const arrow::DataType &type) {
    Type::type id = type.id();
    if (id == Type::DICTIONARY)
        return describe(*static_cast<const arrow::DictionaryType &>(type).value_type());
    if (id == Type::EXTENSION)
        return describe(*static_cast<const arrow::ExtensionType &>(type).storage_type());
    if (id == Type::RUN_END_ENCODED)
        return describe(*type.field(1)->type());
    if ((arrow::is_list_like(id) || arrow::is_list_view(id)) && !is_text_map(type)) {
        Json item = describe(*type.field(0)->type());
        json_object_set_new(item.get(), "is_list", json_true());
        return item;
    }
    Json column = own(json_pack("{ss}", "type", type_name(type)));
    if (id == Type::STRUCT) {
        Json fields = own(json_object());
        for (const auto &field : type.fields())
            set(fields, field->name(), describe(*field->type()));
        set(column, "fields", std::move(fields));
    }
    return column;
}

template <typename Array> const Array &as(const arrow::Array &array) {
    return static_cast<const Array &>(array);
}

inline Json convert(const arrow::Array &array, int64_t at);

inline Json real(double number) {
    return own(std::isfinite(number) ? json_real(number) : json_null());
}

// By way of its shortest digits, so that 0.1 is the number that it would be in a CSV file.
inline Json short_real(float number) {
    char digits[32];
    double wide = number;
    std::from_chars(digits, std::to_chars(digits, std::end(digits), number).ptr, wide);
    return real(static_cast<float>(wide) == number ? wide : number);
}

template <typename Array> Json integer(const arrow::Array &array, int64_t at) {
    auto number = as<Array>(array).Value(at);
    return std::in_range<json_int_t>(number) ? own(json_integer(static_cast<json_int_t>(number)))
                                             : text(std::to_string(number));
}

template <typename Array> Json bytes(const arrow::Array &array, int64_t at) {
    std::string_view view = as<Array>(array).GetView(at);
    json_t *json = json_stringn(view.empty() ? "" : view.data(), view.size());
    return own(json ? json : json_pack("{sI}", "bytes", static_cast<json_int_t>(view.size())));
}

template <typename Array> Json list(const arrow::Array &array, int64_t at) {
    const auto &lists = as<Array>(array);
    Json items = own(json_array());
    for (int64_t i = 0; i < lists.value_length(at); i++)
        append(items, convert(*lists.values(), lists.value_offset(at) + i));
    return items;
}

inline Json object(const arrow::StructArray &array, int64_t at) {
    Json fields = own(json_object());
    for (int i = 0; i < array.num_fields(); i++)
        set(fields, array.type()->field(i)->name(), convert(*array.field(i), at));
    return fields;
}

// As in JSON, the last of two equal keys counts.
inline Json text_map(const arrow::MapArray &array, int64_t at) {
    Json fields = own(json_object());
    for (int64_t i = array.value_offset(at); i < array.value_offset(at + 1); i++) {
        Json key = convert(*array.keys(), i);
        if (json_object_setn_new(fields.get(), json_string_value(key.get()),
                                 json_string_length(key.get()),
                                 convert(*array.items(), i).release()) != 0)
            throw std::runtime_error("a map has a null key");
    }
    return fields;
}

inline Json convert(const arrow::Array &array, int64_t at) {
    if (array.IsNull(at))
        return Json(json_null());
    switch (array.type_id()) {
    case Type::BOOL:
        return Json(json_boolean(as<arrow::BooleanArray>(array).Value(at)));
    case Type::INT8:
        return integer<arrow::Int8Array>(array, at);
    case Type::INT16:
        return integer<arrow::Int16Array>(array, at);
    case Type::INT32:
        return integer<arrow::Int32Array>(array, at);
    case Type::INT64:
        return integer<arrow::Int64Array>(array, at);
    case Type::UINT8:
        return integer<arrow::UInt8Array>(array, at);
    case Type::UINT16:
        return integer<arrow::UInt16Array>(array, at);
    case Type::UINT32:
        return integer<arrow::UInt32Array>(array, at);
    case Type::UINT64:
        return integer<arrow::UInt64Array>(array, at);
    case Type::HALF_FLOAT:
        return short_real(
            arrow::util::Float16::FromBits(as<arrow::HalfFloatArray>(array).Value(at)).ToFloat());
    case Type::FLOAT:
        return short_real(as<arrow::FloatArray>(array).Value(at));
    case Type::DOUBLE:
        return real(as<arrow::DoubleArray>(array).Value(at));
    case Type::STRING:
        return text(as<arrow::StringArray>(array).GetView(at));
    case Type::LARGE_STRING:
        return text(as<arrow::LargeStringArray>(array).GetView(at));
    case Type::STRING_VIEW:
        return text(as<arrow::StringViewArray>(array).GetView(at));
    case Type::BINARY:
        return bytes<arrow::BinaryArray>(array, at);
    case Type::LARGE_BINARY:
        return bytes<arrow::LargeBinaryArray>(array, at);
    case Type::BINARY_VIEW:
        return bytes<arrow::BinaryViewArray>(array, at);
    case Type::FIXED_SIZE_BINARY:
        return bytes<arrow::FixedSizeBinaryArray>(array, at);
    case Type::LIST:
        return list<arrow::ListArray>(array, at);
    case Type::LARGE_LIST:
        return list<arrow::LargeListArray>(array, at);
    case Type::LIST_VIEW:
        return list<arrow::ListViewArray>(array, at);
    case Type::LARGE_LIST_VIEW:
        return list<arrow::LargeListViewArray>(array, at);
    case Type::FIXED_SIZE_LIST:
        return list<arrow::FixedSizeListArray>(array, at);
    case Type::MAP:
        return is_text_map(*array.type()) ? text_map(as<arrow::MapArray>(array), at)
                                          : list<arrow::MapArray>(array, at);
    case Type::STRUCT:
        return object(as<arrow::StructArray>(array), at);
    case Type::DICTIONARY: {
        const auto &coded = as<arrow::DictionaryArray>(array);
        return convert(*coded.dictionary(), coded.GetValueIndex(at));
    }
    case Type::EXTENSION:
        return convert(*as<arrow::ExtensionArray>(array).storage(), at);
    case Type::RUN_END_ENCODED: {
        auto run = std::static_pointer_cast<arrow::RunEndEncodedArray>(array.Slice(at, 1));
        return convert(*run->values(), run->FindPhysicalOffset());
    }
    case Type::SPARSE_UNION: {
        const auto &choices = as<arrow::SparseUnionArray>(array);
        return convert(*choices.field(choices.child_id(at)), at);
    }
    case Type::DENSE_UNION: {
        const auto &choices = as<arrow::DenseUnionArray>(array);
        return convert(*choices.field(choices.child_id(at)), choices.value_offset(at));
    }
    default:
        return text(take(array.GetScalar(at))->ToString());
    }
}

} // namespace values
