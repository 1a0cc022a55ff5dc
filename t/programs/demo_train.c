/* SPDX-License-Identifier: Apache-2.0 */
/* The program of `make demo`: a training loop in outline, with a leak for memscope to find. */
#include <sim/acl.h>
#include <sim/mstx.h>
#include <sim/torch_npu.h>

#include <stdio.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)
#define STEPS 30
#define LAYERS 6
#define BATCH_BYTES (2 * MIB)
#define WEIGHT_BYTES (24 * MIB)
#define ACTIVATION_BYTES (8 * MIB)
#define LOGITS_BYTES (3 * MIB)

static void *kernels, *stream, *staging;
static void *weights[LAYERS], *activations[LAYERS], *gradients[LAYERS];
static void *history[STEPS];

static void check(int error, const char *what)
{
    if (error) {
        fprintf(stderr, "demo_train: %s failed with %d\n", what, error);
        exit(1);
    }
}

static void launch(const char *name)
{
    void *function;
    check(aclrtBinaryGetFunction(kernels, name, &function), name);
    check(aclrtLaunchKernel(function, 1, NULL, 0, stream), name);
}

static void build_model(void)
{
    for (int layer = 0; layer < LAYERS; layer++)
        weights[layer] = caching_malloc(WEIGHT_BYTES);
    check(aclrtMallocHost(&staging, BATCH_BYTES), "aclrtMallocHost");
}

static void *load_batch(void)
{
    void *batch = caching_malloc(BATCH_BYTES);
    check(aclrtMemcpy(batch, BATCH_BYTES, staging, BATCH_BYTES, ACL_MEMCPY_HOST_TO_DEVICE),
          "aclrtMemcpy");
    return batch;
}

static void forward(void)
{
    for (int layer = 0; layer < LAYERS; layer++) {
        activations[layer] = caching_malloc(ACTIVATION_BYTES);
        launch("MatMul");
    }
}

/* The leak: the logits of every step are kept, where one number would do. */
static void keep_metrics(int step)
{
    history[step] = caching_malloc(LOGITS_BYTES);
    launch("Softmax");
}

static void backward(void)
{
    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        gradients[layer] = caching_malloc(WEIGHT_BYTES);
        launch("MatMulGrad");
        caching_free(activations[layer]);
    }
}

static void update(void)
{
    for (int layer = 0; layer < LAYERS; layer++) {
        launch("ApplyAdam");
        caching_free(gradients[layer]);
    }
}

static void train(void)
{
    for (int step = 0; step < STEPS; step++) {
        uint64_t range = mstxRangeStartA("step start", stream);
        void *batch = load_batch();
        forward();
        keep_metrics(step);
        backward();
        update();
        caching_free(batch);
        check(aclrtSynchronizeStream(stream), "aclrtSynchronizeStream");
        mstxRangeEnd(range);
    }
}

int main(void)
{
    printf("Training for %d steps. The device is simulated: no NPU is used.\n", STEPS);
    check(aclInit(NULL), "aclInit");
    check(aclrtSetDevice(0), "aclrtSetDevice");
    check(aclrtCreateStream(&stream), "aclrtCreateStream");
    check(aclrtBinaryLoadFromFile("model.o", NULL, &kernels), "aclrtBinaryLoadFromFile");
    build_model();
    train();
    for (int layer = 0; layer < LAYERS; layer++)
        caching_free(weights[layer]);
    caching_empty();
    check(aclrtFreeHost(staging), "aclrtFreeHost");
    check(aclrtDestroyStream(stream), "aclrtDestroyStream");
    return aclFinalize();
}
