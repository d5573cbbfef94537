cmake_minimum_required(VERSION 3.20)
set(CMAKE_CUDA_ARCHITECTURES 75)
project(wrapped CUDA)
add_library(wrapped STATIC bf16.cu scan.cu)
