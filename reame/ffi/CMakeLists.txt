# Builds the unpatched llama.cpp in the folder beside this file, and spends the optimiser's time only where it pays.
# Any change to this file changes the stamp, so that every host builds again.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(reame-llama C CXX)

set(BUILD_SHARED_LIBS ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON)  # A wheel cannot hold symbolic links.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fvisibility-inlines-hidden>)
add_compile_options("-ffile-prefix-map=${CMAKE_SOURCE_DIR}=.")  # Keeps the builder's own paths out of a wheel.
if(NOT APPLE)
  add_link_options(LINKER:-Bsymbolic-functions)
endif()
# The instruction sets come from GGML_NATIVE or REAME_CPU_FLAGS, and from nowhere else.
foreach(option SSE42 AVX AVX2 BMI2 FMA F16C METAL BLAS CCACHE ALL_WARNINGS)
  set(GGML_${option} OFF CACHE BOOL "")
endforeach()
foreach(option BUILD_COMMON BUILD_APP USE_PREBUILT_UI OPENSSL ALL_WARNINGS)
  set(LLAMA_${option} OFF CACHE BOOL "")
endforeach()

add_subdirectory(llama.cpp)
target_compile_options(ggml-cpu PRIVATE ${REAME_CPU_FLAGS})

# Compiles the sources that match a pattern as one file, so that the standard library's templates are compiled once.
# The file goes last, since of several copies of a template the linker keeps the first: call this from hot to cold.
function(compile_together target name level pattern)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(others ${target} SOURCES)
  set(members ${others})
  list(FILTER members INCLUDE REGEX "(^|/)(${pattern})\\.cpp$")
  list(FILTER others EXCLUDE REGEX "(^|/)(${pattern})\\.cpp$")
  set(includes "")
  foreach(member IN LISTS members)
    cmake_path(ABSOLUTE_PATH member BASE_DIRECTORY "${folder}")
    cmake_path(RELATIVE_PATH member BASE_DIRECTORY "${CMAKE_BINARY_DIR}")
    string(APPEND includes "#include \"${member}\"\n")
  endforeach()
  set(file "${CMAKE_BINARY_DIR}/${name}.cxx")
  file(CONFIGURE OUTPUT "${file}" CONTENT "${includes}" @ONLY)
  set_source_files_properties("${file}" TARGET_DIRECTORY ${target} PROPERTIES COMPILE_OPTIONS ${level})
  set_target_properties(${target} PROPERTIES SOURCES "${others};${file}" UNITY_BUILD OFF)
endfunction()

# Whatever no line names keeps -O3: ggml's arithmetic and graphs, and the KV cache, which fills the attention mask.
# Run for every request or step:
compile_together(llama step -O2 "llama-(batch|context|cparams|graph|hparams|impl|io)")
compile_together(llama tokenizer -O2 "llama-vocab|unicode")
compile_together(llama memories -O2 "llama-(kv-cache-iswa|memory|memory-hybrid|memory-hybrid-iswa|memory-recurrent)")
# Run once for a model, but over all of its bytes or words, or only for models far too large for a cheap CPU:
compile_together(ggml-base gguf -O1 "gguf")
compile_together(llama rare-memories -O1 "llama-(kv-cache-(dsa|dsa-iswa|msa|dsv4)|memory-hybrid-idx)")
# Never run, run once, or only a list of calls into the code above, as each architecture's graph is:
compile_together(ggml-base unused -O0 "ggml-(backend-meta|opt)")
compile_together(llama model -O0 "llama|llama-(adapter|arch|mmap|model|model-loader|model-saver|moe-cache|quant)")
compile_together(llama samplers -O0 "llama-(chat|grammar|sampler)|unicode-data")
# In two files, since deepseek4 and glm5-next define the same names, and so do lfm2 and modern-bert.
compile_together(llama some-models -O0 "models/[a-fh-l][^/]*")
compile_together(llama other-models -O0 "models/[^/]*")
