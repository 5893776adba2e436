FROM python:3.14-slim

# The layer of dependencies is kept until their list changes. PyPI's torch brings CUDA with it.
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN touch README.md && mkdir escnas_web && touch escnas_web/__init__.py \
    && pip install --no-cache-dir --constraint constraints.txt '.[cluster]'
COPY . .
RUN pip install --no-cache-dir --no-deps --force-reinstall . \
    && useradd --uid 10001 --create-home escnas \
    && install -d -o escnas -m 700 /data /data/files

USER 10001
WORKDIR /home/escnas
ENV ESCNAS_DATA_DIR=/data
EXPOSE 8000
ENTRYPOINT ["escnas"]
CMD ["serve", "--host", "0.0.0.0"]
