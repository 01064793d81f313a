// The dot products of 2225 documents over 9635 terms, with 1 on the diagonal.
// The bug: a thread for each document is more than a block can have. The launch fails, nobody asks,
// and the result is the zeros that were there.
#include "common.cuh"

constexpr int documents = 2225, terms = 9635, words = 130, band = terms / words;

// `counts` is terms x documents, and `used` lists the terms of each document.
__global__ void similarity(const float *counts, const int *used, float *result) {
    const int i = blockIdx.x;
    for (int j = threadIdx.x; j < documents; j += blockDim.x) {
        float dot = 0;
        for (int w = 0; w < words; w++) {
            const float *term = counts + used[i * words + w] * documents;
            dot += term[i] * term[j];
        }
        result[i * documents + j] = i == j ? 1 : dot;
    }
}

int main(int argc, char **argv) {
    const bool mended = is_mended(argc, argv);
    std::vector<float> counts(terms * documents);
    std::vector<int> used;
    FILE *file = fopen("terms.mtx", "w");
    require(file, "cannot write terms.mtx");
    fprintf(file, "%%%%MatrixMarket matrix coordinate integer general\n%d %d %d\n", terms,
            documents, documents * words);
    for (int d = 0; d < documents; d++)
        for (int w = 0; w < words; w++) {
            const int term = w * band + int(band * draw() * draw()), count = 1 + int(4 * draw());
            counts[term * documents + d] = float(count);
            used.push_back(term);
            fprintf(file, "%d %d %d\n", term + 1, d + 1, count);
        }
    require(!fclose(file), "cannot write terms.mtx");

    float *result = to_gpu(std::vector<float>(documents * documents));
    similarity<<<documents, mended ? 256 : documents>>>(to_gpu(counts), to_gpu(used), result);
    if (mended)
        check(cudaGetLastError());
    save("mine.npy", from_gpu(result, documents * documents), documents);
}
