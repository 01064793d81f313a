// What the five programs share: their switch, copies to and from the GPU, and .npy files.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <type_traits>
#include <vector>

inline void require(bool holds, const std::string &message) {
    if (!holds) {
        fprintf(stderr, "%s\n", message.c_str());
        exit(1);
    }
}

inline void check(cudaError_t error) {
    require(error == cudaSuccess, cudaGetErrorString(error));
}

inline bool is_mended(int argc, char **argv) {
    const std::string form = argc == 2 ? argv[1] : "";
    require(form == "buggy" || form == "mended", "give one argument: buggy or mended");
    return form == "mended";
}

template <class T> T *to_gpu(const std::vector<T> &values) {
    T *data;
    check(cudaMalloc(&data, values.size() * sizeof(T)));
    check(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return data;
}

template <class T> std::vector<T> from_gpu(const T *data, size_t count) {
    std::vector<T> values(count);
    check(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}

// Uniform in [0, 1), and the same on every machine.
inline float draw() {
    static unsigned long long state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return float(state >> 40) * 0x1p-24f;
}

// Writes floats or ints: a matrix of `cols` columns, or with 0 a vector.
template <class T> void save(const char *path, const std::vector<T> &values, size_t cols = 0) {
    char header[119];
    const std::string shape = std::to_string(values.size() / (cols ? cols : 1)) + "," +
                              (cols ? std::to_string(cols) : "");
    const std::string fields = std::string("{'descr':'<") + (std::is_same_v<T, float> ? 'f' : 'i') +
                               "4','fortran_order':False,'shape':(" + shape + ")}";
    snprintf(header, sizeof header, "%-117s\n", fields.c_str());
    FILE *file = fopen(path, "wb");
    require(file && fwrite("\x93NUMPY\1\0\x76\0", 10, 1, file) && fwrite(header, 118, 1, file) &&
                fwrite(values.data(), values.size() * sizeof(T), 1, file) && !fclose(file),
            std::string("cannot write ") + path);
}
