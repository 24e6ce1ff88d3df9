"""The same model with its weights as f32: what the quantised kernels would give if they rounded nothing."""

from contextlib import closing

import gguf


def write_float_copy(source, target):
    reader = gguf.GGUFReader(source)
    with closing(gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())) as writer:
        for name, field in reader.fields.items():
            if not name.startswith("GGUF.") and name != "general.architecture":
                writer.add_key_value(name, field.contents(), *field.types[:2])
        for tensor in reader.tensors:
            writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    return target
